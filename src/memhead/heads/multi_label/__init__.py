"""The growing head's form for rows that have any number of labels."""

from memhead.heads.multi_label.head import MultiLabelHead

__all__ = ["MultiLabelHead"]
