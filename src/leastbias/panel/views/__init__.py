"""The server side of each view.

A view's module has a dict `ACTIONS`. The worker calls an action with the view's state, a
`RequestContext` and the request's keyword arguments, and sends its result to the page as JSON.
"""

VIEW_NAMES = ("distribution", "grammar", "reconstruction", "weights")
