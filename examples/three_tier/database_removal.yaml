- hosts: localhost
  gather_facts: false
  vars:
    folder: "{{ lookup('env', 'HOME') }}/three_tier/database"
  tasks:
    - name: Stop it
      ansible.builtin.command: {argv: [python3, "{{ folder }}/service.py", stop], removes: "{{ folder }}/service.py"}
    - name: Remove it, with its data
      ansible.builtin.file: {path: "{{ folder }}", state: absent}
