"""Training and scoring on a Dask cluster. These modules import Dask."""
