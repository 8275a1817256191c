# A job of 4 pods with one rank each. It follows JobSet's documentation, but has
# not been run on a cluster. Put your image and program in, and then:
#
#   kubectl create secret generic train --from-literal=token="$(head -c 32 /dev/urandom | base64)"
#   kubectl apply -f jobset.yaml
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  network:
    enableDNSHostnames: true
    publishNotReadyAddresses: true
  failurePolicy:
    maxRestarts: 3 # each restart replaces all pods
  replicatedJobs:
    - name: ranks
      replicas: 1 # every Job counts its pods from 0, so use one
      template:
        spec:
          completionMode: Indexed # JOB_COMPLETION_INDEX is the rank
          completions: 4
          parallelism: 4
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: rank
                  image: example.com/train:latest
                  command: [/train]
                  env:
                    - name: GOCCL_SIZE # the same as completions
                      value: "4"
                    - name: GOCCL_COMM_ID # SET-JOB-0-0.SET is the first pod
                      value: train-ranks-0-0.train:29600
                    - name: GOCCL_TOKEN
                      valueFrom:
                        secretKeyRef: {name: train, key: token}
