"""From the kwargs as people write them to the settings of one pod."""
