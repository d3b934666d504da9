"""Decoding images, labelled sets, episodes and augmentation."""
