"""Written by `hdsl world new`, from tables."""


def get_plant(state: dict, plant_id: str) -> dict:
    """Look a plant up."""
    if plant_id not in state['plants']:
        raise LookupError(f"no plant {plant_id}")
    return state['plants'][plant_id]


def set_plant_bench(state: dict, plant_id: str, bench: str) -> str:
    """Set the bench of a plant."""
    get_plant(state, plant_id)['bench'] = bench
    return "saved"


def set_plant_litres(state: dict, plant_id: str, litres: int) -> str:
    """Set the litres of a plant."""
    get_plant(state, plant_id)['litres'] = litres
    return "saved"


def set_plant_light(state: dict, plant_id: str, light: str) -> str:
    """Set the light of a plant."""
    get_plant(state, plant_id)['light'] = light
    return "saved"


def remove_plant(state: dict, plant_id: str) -> str:
    """Remove a plant."""
    get_plant(state, plant_id)
    del state['plants'][plant_id]
    return "removed"
