"""The built-in metrics, one module per family."""
# ruff: noqa: F403

from polars_nmae.metrics.absolute import *
from polars_nmae.metrics.agreement import *
from polars_nmae.metrics.deviance import *
from polars_nmae.metrics.percentage import *
from polars_nmae.metrics.probabilistic import *
from polars_nmae.metrics.scaled import *
from polars_nmae.metrics.signed import *
from polars_nmae.metrics.squared import *
