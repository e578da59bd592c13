"""Training: epochs, schedules, stopping, validation and rescaling, on any back end."""
