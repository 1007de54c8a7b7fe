"""The samples' relationship matrix: for `dscan kinship`, and for mixed models."""
