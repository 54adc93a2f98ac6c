providers:
  h1: {resources: {VCPU: 2}, connect: "ssh://deploy@h1.example"}
  h2: {resources: {VCPU: 2}, connect: "ssh://deploy@h2.example"}
  h3: {resources: {VCPU: 2}, connect: "ssh://deploy@h3.example"}
  h4: {resources: {VCPU: 2}, connect: "ssh://deploy@h4.example"}
  h5: {resources: {VCPU: 2}, connect: "ssh://deploy@h5.example"}
flavors:
  small: {resources: {VCPU: 1}}
