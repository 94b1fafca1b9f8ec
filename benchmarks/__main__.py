"""The headline ratios on one corpus: the default call, then one sweep."""

import ppl_hdp as ph
from benchmarks import default_call, sweep

arguments = default_call.build_parser().parse_args()
default_call.print_report(arguments)
sweep.print_report(ph.read_corpus(arguments.corpus).counts, default_call.PEER_TOPICS)
