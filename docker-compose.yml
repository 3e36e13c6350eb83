# Written by `launch compose`. Run it with `docker compose up --build`; the result lands in ./runs.
# BYZMESH_DATA names a folder that already holds the data set (start it with / or ./).
services:
  setup:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: ['BYZMESH_OFFLINE=${BYZMESH_OFFLINE:-0}', 'BYZMESH_MIRROR=${BYZMESH_MIRROR:-}', OPENBLAS_CORETYPE,
      OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    build:
      context: .
      args: {BASE_IMAGE: '${BASE_IMAGE:-python:3.11-slim}'}
    command: [container, setup, --byz=2]
    volumes: ['run:/byzmesh/run', 'agent-0:/byzmesh/run/agents/0', 'agent-1:/byzmesh/run/agents/1', 'agent-2:/byzmesh/run/agents/2',
      'agent-3:/byzmesh/run/agents/3', 'agent-4:/byzmesh/run/agents/4', 'agent-5:/byzmesh/run/agents/5', 'agent-6:/byzmesh/run/agents/6',
      'agent-7:/byzmesh/run/agents/7', 'agent-8:/byzmesh/run/agents/8', 'agent-9:/byzmesh/run/agents/9', '${BYZMESH_DATA:-data}:/byzmesh/data']
  gather:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [container, gather]
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, SETUID]
    network_mode: none
    stop_grace_period: 1m
    volumes: ['run:/byzmesh/run', 'agent-0:/byzmesh/run/agents/0', 'agent-1:/byzmesh/run/agents/1', 'agent-2:/byzmesh/run/agents/2',
      'agent-3:/byzmesh/run/agents/3', 'agent-4:/byzmesh/run/agents/4', 'agent-5:/byzmesh/run/agents/5', 'agent-6:/byzmesh/run/agents/6',
      'agent-7:/byzmesh/run/agents/7', 'agent-8:/byzmesh/run/agents/8', 'agent-9:/byzmesh/run/agents/9', './runs:/byzmesh/runs']
  agent-0:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-0:/byzmesh/agent']
  agent-1:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-1:/byzmesh/agent']
  agent-2:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-2:/byzmesh/agent']
  agent-3:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-3:/byzmesh/agent']
  agent-4:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-4:/byzmesh/agent']
  agent-5:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-5:/byzmesh/agent']
  agent-6:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-6:/byzmesh/agent']
  agent-7:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-7:/byzmesh/agent']
  agent-8:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-8:/byzmesh/agent']
  agent-9:
    image: ${COMPOSE_PROJECT_NAME:-byzmesh}-agent
    init: true
    cap_drop: [ALL]
    environment: [OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, NPY_DISABLE_CPU_FEATURES, ATEN_CPU_CAPABILITY, MKL_CBWR]
    pull_policy: never
    depends_on:
      setup: {condition: service_completed_successfully}
    command: [agent, /byzmesh/agent, --wait, '3600']
    networks: [mesh]
    volumes: ['agent-9:/byzmesh/agent']
networks:
  mesh: {internal: true}
volumes:
  run: {}
  data: {}
  agent-0: {}
  agent-1: {}
  agent-2: {}
  agent-3: {}
  agent-4: {}
  agent-5: {}
  agent-6: {}
  agent-7: {}
  agent-8: {}
  agent-9: {}
