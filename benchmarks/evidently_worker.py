"""Makes Evidently's regression report of a Parquet file for each line of input, and prints its MAE.

It runs in an environment of its own, since Evidently needs an older pandas than ours.
"""

import sys

import pandas as pd
from evidently import DataDefinition, Dataset, Regression, Report
from evidently.presets import RegressionPreset

definition = DataDefinition(regression=[Regression(target="y", prediction="m0")])
data = Dataset.from_pandas(pd.read_parquet(sys.argv[1]), data_definition=definition)
for _ in sys.stdin:
    result = Report([RegressionPreset()]).run(data)
    result.get_html_str(as_iframe=False)
    found = (m for m in result.dict()["metrics"] if m["metric_name"].startswith("MAE"))
    print(next(found)["value"]["mean"], flush=True)
