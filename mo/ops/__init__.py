"""What the compiler knows about each op: a folder for each aspect, and in it a file for each op family."""
