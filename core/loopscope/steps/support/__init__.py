"""What the files of the steps share."""
