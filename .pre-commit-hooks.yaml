- id: capi-provider-check
  name: Check Cluster API node groups
  description: Reports what would keep cluster-autoscaler from scaling a group, with the file, the line and the fix.
  # A group is spread over several files, so the whole repository is read, whichever file changed.
  entry: capi-provider check -f .
  pass_filenames: false
  language: python
  files: '\.(ya?ml|json)$'
- id: capi-provider-render
  name: Render spread node groups
  description: Keeps a committed file up to date with the groups that it is rendered from.
  entry: capi-provider render
  args: [-f, source, --write, rendered.yaml]
  pass_filenames: false
  language: python
  files: '\.(ya?ml|json)$'
