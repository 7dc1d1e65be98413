"""Each peer, written once.

A third-party peer is imported inside its function, so that its absence affects no other result.
Nothing here imports leastbias, so a script can run a peer from a cold start.
"""
