"""What a run found: failures, known defects, the verdict and its reports. Nothing here starts anything."""
