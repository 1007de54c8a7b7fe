"""The hit table, with its manifest and commit log. docs/formats.md describes them."""
