"""OpenGM's HDF5 format, version 2.0."""

from dyninf.io.opengm.decoding import model_from
from dyninf.io.opengm.encoding import datasets_of
from dyninf.io.opengm.hdf5 import load_datasets, store_datasets, with_model
