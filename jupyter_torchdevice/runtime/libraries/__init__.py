"""What is peculiar to one library. Each module is idle unless the user has imported that library."""
