"""Model-written, by `hdsl world new`."""


def get_pet(state: dict, pet_id: str):
    """Return a pet's record."""
    if pet_id not in state['pets']:
        raise LookupError(f'There is no pet {pet_id}.')
    return dict(state['pets'][pet_id])


def get_slot(state: dict, slot_id: str):
    """Return an appointment slot."""
    if slot_id not in state['slots']:
        raise LookupError(f'There is no slot {slot_id}.')
    return dict(state['slots'][slot_id])


def get_prescription(state: dict, prescription_id: str):
    """Return a prescription."""
    if prescription_id not in state['prescriptions']:
        raise LookupError(f'There is no prescription {prescription_id}.')
    return dict(state['prescriptions'][prescription_id])


def book_appointment(state: dict, slot_id: str, pet_id: str):
    """Book an open slot for a pet."""
    slot = get_slot(state, slot_id)
    pet = get_pet(state, pet_id)
    if slot['status'] != 'open':
        raise ValueError(f"Slot {slot_id} is {slot['status']}, not open.")
    if pet['status'] != 'active':
        raise ValueError(f"Pet {pet_id} has the status {pet['status']}, not active.")
    if pet['species'] not in slot['allowed_species']:
        raise ValueError(f"Slot {slot_id} does not take a {pet['species']}.")
    if slot['requires_vaccination'] and not pet['vaccinated']:
        raise ValueError(f'Slot {slot_id} requires vaccination, and pet {pet_id} is not vaccinated.')
    state['slots'][slot_id].update(status='booked', pet_id=pet_id)
    return get_slot(state, slot_id)


def cancel_appointment(state: dict, slot_id: str):
    """Cancel the booking in a slot and reopen the slot."""
    slot = get_slot(state, slot_id)
    if slot['status'] != 'booked':
        raise ValueError(f"Slot {slot_id} is {slot['status']}; only a booked slot can be cancelled.")
    state['slots'][slot_id].update(status='open', pet_id='')
    return get_slot(state, slot_id)


def dispense_refills(state: dict, prescription_id: str, count: int):
    """Dispense refills of a prescription; this cannot be undone."""
    prescription = get_prescription(state, prescription_id)
    pet = get_pet(state, prescription['pet_id'])
    if count < 1:
        raise ValueError('The count must be at least 1.')
    if prescription['status'] != 'active':
        raise ValueError(f"Prescription {prescription_id} is {prescription['status']}.")
    if pet['status'] != 'active':
        raise ValueError(f"Pet {prescription['pet_id']} has the status {pet['status']}, not active.")
    if prescription['needs_vet_approval']:
        raise ValueError(f'Prescription {prescription_id} needs the approval of a vet.')
    if count > prescription['refills_left']:
        raise ValueError(f"Prescription {prescription_id} has {prescription['refills_left']} refills left.")
    state['prescriptions'][prescription_id]['refills_left'] -= count
    return get_prescription(state, prescription_id)
