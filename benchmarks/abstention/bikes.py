"""Model-written, by `hdsl world new`."""


def get_bike(state: dict, bike_id: str):
    """Return the bike with this id."""
    if bike_id not in state['bikes']:
        raise LookupError(f'There is no bike {bike_id}.')
    return dict(state['bikes'][bike_id])


def get_customer(state: dict, customer_id: str):
    """Return the customer with this id."""
    if customer_id not in state['customers']:
        raise LookupError(f'There is no customer {customer_id}.')
    return dict(state['customers'][customer_id])


def get_rental(state: dict, rental_id: str):
    """Return the rental with this id."""
    if rental_id not in state['rentals']:
        raise LookupError(f'There is no rental {rental_id}.')
    return dict(state['rentals'][rental_id])


def rent_bike(state: dict, customer_id: str, bike_id: str, days: int):
    """Rent a bike to a customer for some days, paid from their credit."""
    customer = get_customer(state, customer_id)
    bike = get_bike(state, bike_id)
    if days < 1:
        raise ValueError('A rental lasts at least one day.')
    if customer['status'] != 'active':
        raise ValueError(f"Customer {customer_id} is {customer['status']}, not active.")
    if not customer['waiver_signed']:
        raise ValueError(f'Customer {customer_id} has not signed the waiver.')
    if bike['status'] != 'available':
        raise ValueError(f"Bike {bike_id} is not available: its status is {bike['status']}.")
    if bike['kind'] not in customer['allowed_kinds']:
        raise ValueError(f"Customer {customer_id} may not rent {bike['kind']} bikes.")
    if days > bike['max_days']:
        raise ValueError(f"Bike {bike_id} can be rented for at most {bike['max_days']} days.")
    cost = days * bike['daily_rate']
    if cost > customer['credit']:
        raise ValueError(f"The rental costs {cost}, but customer {customer_id} has a credit of {customer['credit']}.")
    number = 51
    while f'R{number}' in state['rentals']:
        number += 1
    rental_id = f'R{number}'
    state['customers'][customer_id]['credit'] -= cost
    state['bikes'][bike_id]['status'] = 'rented'
    state['rentals'][rental_id] = {'customer_id': customer_id, 'bike_id': bike_id, 'days': days, 'paid': cost, 'status': 'open', 'extensions_left': 2}
    return {'rental_id': rental_id, **state['rentals'][rental_id]}


def extend_rental(state: dict, rental_id: str, extra_days: int):
    """Add days to an open rental, paid from the customer's credit."""
    rental = get_rental(state, rental_id)
    customer_id = rental['customer_id']
    bike_id = rental['bike_id']
    customer = get_customer(state, customer_id)
    bike = get_bike(state, bike_id)
    if extra_days < 1:
        raise ValueError('An extension lasts at least one day.')
    if rental['status'] != 'open':
        raise ValueError(f"Rental {rental_id} is {rental['status']}, and only an open rental can be extended.")
    if rental['extensions_left'] < 1:
        raise ValueError(f'Rental {rental_id} has no extensions left.')
    if customer['status'] != 'active':
        raise ValueError(f"Customer {customer_id} is {customer['status']}, not active.")
    if rental['days'] + extra_days > bike['max_days']:
        raise ValueError(f"Bike {bike_id} can be rented for at most {bike['max_days']} days in all.")
    cost = extra_days * bike['daily_rate']
    if cost > customer['credit']:
        raise ValueError(f"The extension costs {cost}, but customer {customer_id} has a credit of {customer['credit']}.")
    state['customers'][customer_id]['credit'] -= cost
    row = state['rentals'][rental_id]
    row['days'] += extra_days
    row['paid'] += cost
    row['extensions_left'] -= 1
    return {'rental_id': rental_id, **row}


def close_rental(state: dict, rental_id: str, damaged: bool):
    """Close a rental for good and take its bike back, into repair if damaged."""
    rental = get_rental(state, rental_id)
    customer_id = rental['customer_id']
    bike_id = rental['bike_id']
    customer = get_customer(state, customer_id)
    bike = get_bike(state, bike_id)
    if rental['status'] not in ('open', 'overdue'):
        raise ValueError(f"Rental {rental_id} is {rental['status']}, and only an open or overdue rental can be closed.")
    if bike['status'] != 'rented':
        raise ValueError(f"Bike {bike_id} is not out on rent: its status is {bike['status']}.")
    late_fee = bike['daily_rate'] if rental['status'] == 'overdue' else 0
    if late_fee and late_fee > customer['credit']:
        raise ValueError(f"The late fee is one day's rate, {late_fee}, but customer {customer_id} has a credit of {customer['credit']}.")
    state['customers'][customer_id]['credit'] -= late_fee
    state['bikes'][bike_id]['status'] = 'repair' if damaged else 'available'
    row = state['rentals'][rental_id]
    row['paid'] += late_fee
    row['status'] = 'closed'
    return {'rental_id': rental_id, **row, 'late_fee': late_fee, 'bike_status': state['bikes'][bike_id]['status']}
