"""What a Flywheel does, as plain functions on a Project."""
