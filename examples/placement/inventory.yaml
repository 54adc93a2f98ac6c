providers:
  h1: {resources: {VCPU: 8, MEMORY_MB: 16384}, tags: ["storage:hdd"], topology: {zone: a, rack: r1}}
  h2: {resources: {VCPU: 8, MEMORY_MB: 16384}, tags: ["storage:ssd", avx2], topology: {zone: a, rack: r2}}
  h3: {resources: {VCPU: 8, MEMORY_MB: 16384}, tags: ["storage:ssd", avx2], topology: {zone: a, rack: r2}}
  h4: {resources: {VCPU: 8, MEMORY_MB: 16384}, tags: ["storage:ssd"], topology: {zone: b, rack: r3}}
  h5: {resources: {VCPU: 8, MEMORY_MB: 16384}, tags: ["storage:ssd", avx2], topology: {zone: b, rack: r4}}
  h6: {resources: {VCPU: 8, MEMORY_MB: 16384}, tags: ["storage:hdd"], topology: {zone: b, rack: r5}}
flavors:
  fast:
    description: Two cores and a solid-state disk.
    resources: {VCPU: 2, MEMORY_MB: 2048}
    requires: ["storage:ssd"]
    prefers: [avx2]
