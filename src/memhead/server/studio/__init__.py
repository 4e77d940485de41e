"""What only the page needs, under /studio/. None of it is public.

A row's label is what the record has for its id. Each change has a key and names its model, and
undo and redo follow from the notes that the changes leave in the log.
"""
