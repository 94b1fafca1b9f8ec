from . import geometry as geometry
from .data.corpus import Corpus as Corpus
from .data.reading import read_corpus as read_corpus
from .estimator import TopicModel as TopicModel
from .inference.mcmc_kernels.partially_collapsed import PartiallyCollapsedGibbs as PartiallyCollapsedGibbs
from .inference.numpyro_block import AssignmentGibbs as AssignmentGibbs
from .loading import load as load
from .models.admixtures import HDP as HDP
from .models.admixtures import Admixture as Admixture
from .models.choquet import Choquet as Choquet
from .models.simulation import simulate as simulate
from .results.ancestry import plot_ancestry as plot_ancestry
from .results.choquet.result import ChoquetResult as ChoquetResult
from .results.fitting import fit as fit
from .results.posterior import Posterior as Posterior
from .results.result import Result as Result
from .results.themes import Themes as Themes
from .selection.comparison import compare as compare
from .selection.richest_cheap.maximum_likelihood import maximum_likelihood as maximum_likelihood
from .selection.richest_cheap.search import richest_cheap_model as richest_cheap_model

__version__: str
