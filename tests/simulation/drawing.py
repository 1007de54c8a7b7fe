"""Draws a whole simulated study in memory."""

import numpy as np

from dscan.options import SimulationOptions
from dscan.simulation.generator import StudyGenerator


def drawn(**options):
    """Return the generator of a study with these options, and all its alleles."""
    study = StudyGenerator(SimulationOptions(**options))
    return study, np.concatenate([alleles for _, alleles in study.alleles()])
