"""From one Spark log to other cluster sizes."""
