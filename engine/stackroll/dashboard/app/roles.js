// What a role may do. The server decides; this only saves the user a refusal.

const ROLES = ["reader", "approver", "member", "admin"];

export function may(caller, role) {
  return ROLES.indexOf(caller.role) >= ROLES.indexOf(role);
}

/** For a button that takes a role. */
export function needing(caller, role) {
  return may(caller, role) ? {} : { disabled: true, title: `This takes the role ${role}` };
}
