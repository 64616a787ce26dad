"""A compiled adaptive ODE solver: DOP853, which switches to Radau IIA while a flow is stiff.

Several runs of one system are integrated at once, each in a lane: a slot of the state's arrays,
with its own time and step size.
"""
