"""What is installed, described for people and for editors."""
