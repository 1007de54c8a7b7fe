"""How each picture is drawn with matplotlib. It is given arrays and words, and reads nothing."""
