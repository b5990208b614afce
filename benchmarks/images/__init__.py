"""The image race: ImageNet-like JPEGs into shuffled, augmented, labelled batches."""
