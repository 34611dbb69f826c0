"""What passes between protocols, pipelines and providers, in no vendor's spelling."""
