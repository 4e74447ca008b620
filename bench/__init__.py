"""Running manifests through the pipeline and measuring the answers."""
