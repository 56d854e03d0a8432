"""How often criteria promote what is better, and what is not. Every draw is seeded."""
