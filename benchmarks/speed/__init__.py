"""Times what users wait for, beside other tools. docs/speed.md has the method."""
