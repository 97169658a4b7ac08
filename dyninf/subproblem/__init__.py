"""A small problem cut out of the model, and the methods that solve one."""
