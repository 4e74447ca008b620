"""Code that only reproduces our own figures. Nothing that serves imports it."""
