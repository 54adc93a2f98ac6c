- hosts: localhost
  gather_facts: false
  vars:
    folder: "{{ lookup('env', 'HOME') }}/three_tier/database"
  tasks:
    - name: Make its folder
      ansible.builtin.file: {path: "{{ folder }}", state: directory, mode: "0700"}
    - name: Install it
      ansible.builtin.copy: {dest: "{{ folder }}/{{ item.key }}", content: "{{ item.value }}", mode: "0600"}
      with_dict: {service.py: "{{ library }}", main.py: "{{ program }}", password: "{{ PASSWORD }}"}
      no_log: true
    - name: Start it, and give its port as an output
      ansible.builtin.shell: python3 main.py >{{ (heat_outputs_path ~ '.listening_on') | quote }}
      args: {chdir: "{{ folder }}"}
      environment: {LISTEN: "{{ LISTEN }}"}
