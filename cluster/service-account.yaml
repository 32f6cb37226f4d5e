# The pods' identity. On EKS it takes the role that infra/storage makes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wildtext
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/wildtext
