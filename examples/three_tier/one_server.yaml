hosting:
  database: server
  app: server
  proxy: server
