"""What needs torch. It runs in a process of its own."""
