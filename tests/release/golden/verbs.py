import http


def fetch(method: http.HTTPMethod) -> str:
    """Name a method."""
    return method.name
