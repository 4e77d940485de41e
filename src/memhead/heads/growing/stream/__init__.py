"""The growing head on a stream, in which each row is answered and then learned."""
