"""Pictures and reports of what the analyses found.

`content` decides what a picture shows, and gathers it. `drawing` lays that out with matplotlib.
Nothing here is imported until a result class names it: see results/drawing.py.
"""
