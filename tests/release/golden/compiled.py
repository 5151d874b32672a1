"""Written by `hdsl compile`. Edit the harness, and compile it again."""

from functools import partial
from pathlib import Path

import hdsl

PLAN = r"""
{
 "version": 1,
 "name": "desk",
 "is_library": false,
 "sections": [
  {
   "text": {
    "Template": [
     [
      "You work at a library, in turn ",
      {
       "Placeholder": [
        {
         "Name": [
          "turn"
         ]
        },
        "",
        ""
       ]
      },
      "."
     ]
    ]
   },
   "when": null
  }
 ],
 "program": {
  "strategy": "react",
  "reflections": 1,
  "on_repeat": "allow",
  "repeats": 0,
  "parallel": null,
  "window": {
   "tokens": null,
   "summarise": false,
   "result_size": null
  },
  "scripts": {},
  "plugins": {}
 },
 "replan": null,
 "done": null,
 "sources": {
  "loans": {
   "name": "loans",
   "digest": "82b51ea1e26a6dc5",
   "file": "desk.py",
   "code": {
    "name": "loans",
    "entry": "desk.py",
    "files": {
     "desk.py": "def get_loan(state: dict, loan_id: str) -> dict:\n    \"\"\"Look a loan up.\"\"\"\n    return state[\"loans\"][loan_id]\n\n\ndef renew_loan(state: dict, loan_id: str, days: int = 7) -> str:\n    \"\"\"Keep a book for some more days.\n\n    Args:\n        days: How many.\n    \"\"\"\n    get_loan(state, loan_id)[\"days_left\"] += days\n    return \"renewed\"\n\n\ndef send_notice(to: str) -> str:\n    \"\"\"Mail a reader.\"\"\"\n    raise RuntimeError(\"there is no mail server\")\n"
    },
    "folder": "."
   },
   "server": null,
   "pins": {},
   "recording": [
    {
     "tool": "send_notice",
     "args": {
      "to": "ann"
     },
     "result": "sent",
     "error": null
    }
   ]
  },
  "verbs": {
   "name": "verbs",
   "digest": "cd73d032314a51e7",
   "file": "verbs.py",
   "code": {
    "name": "verbs",
    "entry": "verbs.py",
    "files": {
     "verbs.py": "import http\n\n\ndef fetch(method: http.HTTPMethod) -> str:\n    \"\"\"Name a method.\"\"\"\n    return method.name\n"
    },
    "folder": "."
   },
   "server": null,
   "pins": {
    "fetch": "0a94a30dccb728f1"
   },
   "recording": []
  }
 },
 "tools": {
  "get_loan": {
   "name": "get_loan",
   "source": "loans",
   "description": "Look a loan up.",
   "parameters": {
    "type": "object",
    "properties": {
     "loan_id": {
      "type": "string"
     }
    },
    "required": [
     "loan_id"
    ],
    "additionalProperties": false
   },
   "effect": "read",
   "external": false,
   "simulate": null,
   "retries": 0,
   "backoff": 0.2
  },
  "renew_loan": {
   "name": "renew_loan",
   "source": "loans",
   "description": "Keep a book for some more days.\n\nArgs:\n    days: How many.",
   "parameters": {
    "type": "object",
    "properties": {
     "loan_id": {
      "type": "string"
     },
     "days": {
      "type": "integer",
      "description": "How many."
     }
    },
    "required": [
     "loan_id"
    ],
    "additionalProperties": false
   },
   "effect": "write",
   "external": false,
   "simulate": null,
   "retries": 0,
   "backoff": 0.2
  },
  "send_notice": {
   "name": "send_notice",
   "source": "loans",
   "description": "Mail a reader.",
   "parameters": {
    "type": "object",
    "properties": {
     "to": {
      "type": "string"
     }
    },
    "required": [
     "to"
    ],
    "additionalProperties": false
   },
   "effect": "irreversible",
   "external": true,
   "simulate": null,
   "retries": 0,
   "backoff": 0.2
  },
  "fetch": {
   "name": "fetch",
   "source": "verbs",
   "description": "Name a method.",
   "parameters": {
    "type": "object",
    "$defs": {
     "HTTPMethod": {
      "description": "HTTP methods and descriptions\n\nMethods from the following RFCs are all observed:\n\n    * RFC 7231: Hypertext Transfer Protocol (HTTP/1.1), obsoletes 2616\n    * RFC 5789: PATCH Method for HTTP",
      "enum": [
       "CONNECT",
       "DELETE",
       "GET",
       "HEAD",
       "OPTIONS",
       "PATCH",
       "POST",
       "PUT",
       "TRACE"
      ],
      "title": "HTTPMethod",
      "type": "string"
     }
    },
    "additionalProperties": false,
    "properties": {
     "method": {
      "$ref": "#/$defs/HTTPMethod"
     }
    },
    "required": [
     "method"
    ],
    "title": "fetch"
   },
   "effect": "read",
   "external": false,
   "simulate": null,
   "retries": 0,
   "backoff": 0.2
  }
 },
 "task_tools": false,
 "aids": {
  "recall": {
   "kind": "recall",
   "spec": {
    "name": "recall",
    "description": "Search the lessons of earlier tasks.",
    "parameters": {
     "type": "object",
     "properties": {
      "query": {
       "type": "string"
      }
     },
     "required": [
      "query"
     ]
    }
   }
  },
  "note": {
   "kind": "note",
   "spec": {
    "name": "note",
    "description": "Keep a general lesson for later tasks, in one sentence.",
    "parameters": {
     "type": "object",
     "properties": {
      "kind": {
       "type": "string",
       "enum": [
        "skill",
        "tip",
        "mistake",
        "priority"
       ]
      },
      "text": {
       "type": "string"
      }
     },
     "required": [
      "kind",
      "text"
     ]
    }
   }
  },
  "abstain": {
   "kind": "abstain",
   "spec": {
    "name": "abstain",
    "description": "Stop, when the request cannot or should not be done.",
    "parameters": {
     "type": "object",
     "properties": {
      "reason": {
       "type": "string",
       "enum": [
        "missing_information",
        "ambiguous",
        "conflict",
        "precondition",
        "permission",
        "no_capability",
        "tool_failure",
        "high_risk"
       ]
      },
      "say": {
       "type": "string",
       "description": "What to tell the user."
      }
     },
     "required": [
      "reason",
      "say"
     ]
    }
   }
  }
 },
 "skills": {},
 "subagents": {},
 "output": null,
 "examples": [],
 "shots": 2,
 "memory": {
  "belief": {
   "mode": "off",
   "size": 32,
   "facts": []
  },
  "progress": {
   "mode": "off",
   "size": 8
  },
  "experience": {
   "mode": "on_demand",
   "size": 200,
   "name": "desk",
   "recall": 3,
   "when": null
  },
  "repairs": [],
  "repairs_shown": 3,
  "states": [],
  "states_shown": 3,
  "sop": {
   "text": "",
   "learns": [
    "repair",
    "state"
   ],
   "tools": null,
   "evidence": 2,
   "enforce": true,
   "stale": 50,
   "families": {}
  }
 },
 "rules": [
  {
   "name": "action.send_notice.limit",
   "path": [
    "action",
    "send_notice",
    "limit"
   ],
   "moment": "before",
   "action": "deny",
   "tools": [
    "send_notice"
   ],
   "effects": [],
   "when": null,
   "require": {
    "Comparison": [
     [
      {
       "Call": [
        "len",
        [
         {
          "Call": [
           "attempts",
           [
            {
             "Constant": [
              "send_notice"
             ]
            }
           ],
           []
          ]
         }
        ],
        []
       ]
      },
      {
       "Constant": [
        1
       ]
      }
     ],
     [
      "<"
     ]
    ]
   },
   "reason": null,
   "say": {
    "Constant": [
     "send_notice has reached its limit of 1."
    ]
   },
   "samples": 0,
   "temperature": null
  },
  {
   "name": "short",
   "path": [
    "guardrails",
    "short"
   ],
   "moment": "before",
   "action": "deny",
   "tools": [
    "renew_loan"
   ],
   "effects": [],
   "when": null,
   "require": {
    "Logic": [
     "and",
     [
      {
       "Unary": [
        "not",
        {
         "Comparison": [
          [
           {
            "Unary": [
             "-",
             {
              "Attribute": [
               {
                "Name": [
                 "args"
                ]
               },
               "days"
              ]
             }
            ]
           },
           {
            "Constant": [
             0
            ]
           }
          ],
          [
           ">"
          ]
         ]
        }
       ]
      },
      {
       "Comparison": [
        [
         {
          "Binary": [
           {
            "Call": [
             "sum",
             [
              {
               "Comprehension": [
                {
                 "Index": [
                  {
                   "Attribute": [
                    {
                     "Name": [
                      "c"
                     ]
                    },
                    "args"
                   ]
                  },
                  {
                   "Constant": [
                    "days"
                   ]
                  }
                 ]
                },
                [
                 {
                  "Clause": [
                   "c",
                   {
                    "Slice": [
                     {
                      "Call": [
                       "calls",
                       [
                        {
                         "Constant": [
                          "renew_loan"
                         ]
                        }
                       ],
                       [
                        {
                         "Keyword": [
                          [
                           "loan_id"
                          ],
                          {
                           "Attribute": [
                            {
                             "Name": [
                              "args"
                             ]
                            },
                            "loan_id"
                           ]
                          }
                         ]
                        }
                       ]
                      ]
                     },
                     {
                      "Constant": [
                       0
                      ]
                     },
                     {
                      "Constant": [
                       9
                      ]
                     },
                     null
                    ]
                   },
                   [
                    {
                     "Constant": [
                      true
                     ]
                    }
                   ]
                  ]
                 }
                ]
               ]
              }
             ],
             []
            ]
           },
           "+",
           {
            "Attribute": [
             {
              "Name": [
               "args"
              ]
             },
             "days"
            ]
           }
          ]
         },
         {
          "Conditional": [
           {
            "Constant": [
             30
            ]
           },
           {
            "Attribute": [
             {
              "ObjectOf": [
               [
                {
                 "Entry": [
                  {
                   "Constant": [
                    "a"
                   ]
                  },
                  {
                   "Constant": [
                    true
                   ]
                  }
                 ]
                }
               ]
              ]
             },
             "a"
            ]
           },
           {
            "Constant": [
             1
            ]
           }
          ]
         }
        ],
        [
         "<="
        ]
       ]
      }
     ]
    ]
   },
   "reason": null,
   "say": null,
   "samples": 0,
   "temperature": null
  },
  {
   "name": "long",
   "path": [
    "guardrails",
    "long"
   ],
   "moment": "before",
   "action": "ask",
   "tools": [
    "renew_loan"
   ],
   "effects": [],
   "when": null,
   "require": {
    "Comparison": [
     [
      {
       "Attribute": [
        {
         "Name": [
          "args"
         ]
        },
        "days"
       ]
      },
      {
       "Constant": [
        14
       ]
      }
     ],
     [
      "<="
     ]
    ]
   },
   "reason": null,
   "say": null,
   "samples": 0,
   "temperature": null
  }
 ],
 "redactions": [
  {
   "path": [
    "guardrails",
    "cards"
   ],
   "pattern": null,
   "fields": [
    "card"
   ],
   "mask": "[redacted]"
  }
 ],
 "budget": {
  "turns": 6,
  "tokens": null,
  "calls": null,
  "writes": null,
  "time": null,
  "cost": null
 },
 "sandbox": {
  "memory": 536870912,
  "processes": 64,
  "cpus": 1,
  "disk": 67108864,
  "tool_time": 300,
  "image": null,
  "packages": [],
  "programs": [],
  "files": [],
  "exclude": [],
  "always": false
 },
 "model": {
  "name": null,
  "api": "chat",
  "temperature": null,
  "max_tokens": null,
  "effort": null,
  "input_price": null,
  "output_price": null
 }
}
"""

HARNESS = hdsl.Compiled(PLAN, Path(__file__).parent / '.')
Agent = partial(hdsl.Agent, HARNESS)
Gate = partial(hdsl.Gate, HARNESS)
