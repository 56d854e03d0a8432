"""What an application uses to learn which policy to run."""
