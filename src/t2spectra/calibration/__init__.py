"""What an image shows of its scanner, found from the mean decays of clusters of alike voxels."""
