"""The Memory Head of Tiezzi, Becattini, Marullo and Melacci (CoLLAs 2024)."""

from memhead.heads.memory.head import MemoryHead
from memhead.heads.memory.settings import MemorySettings

__all__ = ["MemoryHead", "MemorySettings"]
