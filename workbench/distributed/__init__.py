"""The master service, its client, and tasks on Dask."""
