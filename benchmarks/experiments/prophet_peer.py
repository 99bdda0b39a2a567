"""Prophet with its defaults, JSON in and out. It runs in an environment of its own."""

import json
import sys

import pandas as pd
from prophet import Prophet

request = json.load(sys.stdin)
days = pd.date_range(request["start"], periods=len(request["values"]))
model = Prophet().fit(pd.DataFrame({"ds": days, "y": request["values"]}))
future = model.make_future_dataframe(request["days"], include_history=False)
json.dump(model.predict(future)["yhat"].tolist(), sys.stdout)
