# Kingfisher's own rules each know one provider's exact format. These take what only looks like a secret.
rules:
  - id: longthread.assigned
    name: A random value under a secret's name
    pattern: |-
      (?i)(?:(?:api|access|secret|private|auth|master|signing|encryption|license|[a-z]_)[_-]?key|token|secret|passw(?:or)?d|credentials?)(?:_[a-z0-9]{1,12})?\\?["']?[ \t]{0,3}[:=][ \t]{0,3}\\?["']?([a-z0-9_+/~!@#%^&*-]{10,}(?:\.[a-z0-9_-]{10,}){0,2}={0,2})[\s"'\\,;]
    min_entropy: 3.0
    confidence: medium
    pattern_requirements:
      min_digits: 1
  - id: longthread.authorization
    name: A bearer token, or basic credentials
    pattern: |-
      (?i)(?:\bbearer|authorization["']?:[ ]?["']?(?:basic|token))[ ]([a-z0-9_+/.~-]{20,}={0,2})
    min_entropy: 3.5
    confidence: medium
    pattern_requirements:
      min_digits: 1
  - id: longthread.prefixed
    name: A key with a well-known prefix, of any length
    pattern: |-
      \b((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abpr]-)[A-Za-z0-9_-]{20,}|A[KS]IA[A-Z0-9]{16})
    min_entropy: 3.0
    confidence: medium
    pattern_requirements:
      min_digits: 1
